"""Public parts for larger plugins. Import the module that you need."""
