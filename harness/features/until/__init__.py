"""--until and /until: the model goes on until a check passes."""
