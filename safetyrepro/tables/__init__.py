"""The one reader of users' files: tables of scores, suites, and the text of study files."""
