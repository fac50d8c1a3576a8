"""The study of Dalvi et al., on three models. Its flags are those of `--help`, over paper.yaml."""

from lc_ray.cli.jobs import run_job

if __name__ == "__main__":
    run_job(__file__)
