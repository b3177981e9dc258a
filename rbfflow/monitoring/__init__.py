"""How far a table has drifted from the one that a model was trained on."""
