"""What the tests of lely-govern share."""
