"""From an SDE to its density, with the error of that density."""
