"""Moving freely in the plane, among the obstacles of a grid."""
