//go:build !linux

package hostcheck

// NamespaceHint is empty: only Linux has namespaces.
func NamespaceHint() string { return "" }
