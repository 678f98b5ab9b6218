"""Objects on the map: from an orthomosaic's grid, or from a photo's camera."""
