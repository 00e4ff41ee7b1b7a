"""From a config file to checked steps: config, references, options and plugins."""
