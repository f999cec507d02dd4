"""From findings to people: study files, plots, the report and the command line."""
