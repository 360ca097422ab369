// Package sockdiag asks the kernel which sockets a network namespace has. See sock_diag(7).
package sockdiag
