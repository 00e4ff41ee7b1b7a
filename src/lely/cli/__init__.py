"""The command line: flags, consent and exit codes around `lely.api`."""
