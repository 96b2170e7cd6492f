"""The kernels that grow trees. Only `woodlot.forest.training` calls them."""
