def update_readme(path, published):
    pass
