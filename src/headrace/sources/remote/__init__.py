"""What buckets, SFTP servers and Windows shares have in common: they hold files, far away."""
