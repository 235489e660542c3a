"""The name by which Slurm scripts from version 0.1.0 call `job_commands`. Such jobs may be queued at an upgrade."""

from rnli_jax.launch.job_commands import main

if __name__ == "__main__":
    raise SystemExit(main())
