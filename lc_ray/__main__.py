from lc_ray.cli import main

main()
