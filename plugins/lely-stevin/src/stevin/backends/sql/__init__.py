"""What every back end shares that sends SQL to an engine and gets rows back."""
