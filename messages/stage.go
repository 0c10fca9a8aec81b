package messages

// Label names a stage to users: by its own name, or else by its function's.
func (s *Stage) Label() string {
	if s.Name == "" && s.Function != nil {
		return s.Function.Name
	}
	return s.Name
}
