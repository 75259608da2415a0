package eci

// ParamsOf returns the parameters that a spec is sent as.
func ParamsOf(spec GroupSpec) map[string]string { return spec.params() }
