"""The kernels that grow trees. Only `app.forest.training` calls them."""
