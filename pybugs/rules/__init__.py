"""A file or folder for each method of sampling; `rules.rule` says what each must give."""
