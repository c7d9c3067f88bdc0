"""--executor ray: another back end's model runs on a Ray cluster, while episodes are played here."""
