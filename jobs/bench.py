"""The clustering benchmark, on one worker. Its flags are those of `--help`, over bench.yaml."""

from lc_ray.cli.jobs import run_job

if __name__ == "__main__":
    run_job(__file__)
