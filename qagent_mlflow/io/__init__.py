"""Reading and writing files, the output folder, and keeping secrets out of both."""
