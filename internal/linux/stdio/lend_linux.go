package stdio

// Lend gives the user's terminal to a prompt until the returned function is
// called. The command gets no keys meanwhile, and cannot draw over the question.
func (s *Streams) Lend() (takeBack func()) {
	if s.terminal == nil && (s.input == nil || !isTerminal(s.input.from)) {
		return func() {}
	}
	s.lent.Lock()
	if s.terminal != nil {
		s.terminal.pause(true)
	}
	return func() {
		if s.terminal != nil {
			s.terminal.pause(false)
			s.terminal.makeRaw()
		}
		s.lent.Unlock()
	}
}
