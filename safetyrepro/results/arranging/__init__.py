"""Names and axes for a folder's imported runs. They depend on all the runs, so none is stored."""
