"""The point-of-view study of Schuster and Hegelich. Its flags are those of `--help`, over pov.yaml."""

from lc_ray.cli.jobs import run_job

if __name__ == "__main__":
    run_job(__file__)
