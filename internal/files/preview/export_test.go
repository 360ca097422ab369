package preview

// OnStep has hook called before each change to the disk.
func (s *Store) OnStep(hook func(what string) error) { s.onStep = hook }
