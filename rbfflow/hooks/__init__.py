"""The five plugin points: their hookspecs, protocols, catalogue and contracts."""
