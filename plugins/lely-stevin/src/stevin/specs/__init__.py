"""The project file and the specs: from text to the model, with every problem located."""
