"""From names and TOML to jobs, and the library's ways of running them."""
