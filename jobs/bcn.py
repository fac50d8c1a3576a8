"""BCN: train a run's classifier, and label a large corpus with it. Its flags are those of `--help`, over bcn.yaml."""

from lc_ray.cli.jobs import run_job

if __name__ == "__main__":
    run_job(__file__)
