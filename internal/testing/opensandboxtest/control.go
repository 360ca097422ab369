package opensandboxtest

import (
	"slices"

	sdk "github.com/alibaba/OpenSandbox/sdks/sandbox/go"
)

// Intercept lets a test play a server that is slow, broken or set up otherwise. Nil ends that.
func (s *Server) Intercept(intercept Interceptor) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.intercept = intercept
}

// Created returns the request for each sandbox that there has been.
func (s *Server) Created() []sdk.CreateSandboxRequest {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.created)
}

// Alive counts the sandboxes that have not been killed.
func (s *Server) Alive() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.sandboxes)
}

// Requests returns the method and path of every request so far.
func (s *Server) Requests() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests)
}

// KillAll ends every sandbox, as a restart of the server's host would.
func (s *Server) KillAll() {
	s.mu.Lock()
	all := s.sandboxes
	s.sandboxes = map[string]*sandbox{}
	s.mu.Unlock()
	for _, box := range all {
		box.kill()
	}
}
