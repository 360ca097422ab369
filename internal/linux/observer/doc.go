// Package observer answers the system calls that a sandbox's filter sends it,
// and from them says what was denied and what was changed. It also hands
// connections to the gateway, and holds blocked calls while a person decides.
//
// The kernel enforces and the observer explains. A path in the command's memory
// can change after it is read, so the observer only lets the kernel go on, fails
// a call, or does the work itself on its own copy of the arguments.
package observer
