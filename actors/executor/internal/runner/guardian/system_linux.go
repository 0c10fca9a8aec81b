package guardian

// executable names the running binary even after its file has been replaced.
func executable() (string, error) { return "/proc/self/exe", nil }
