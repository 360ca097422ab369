// Package egress carries a sandbox's TCP connections to the hosts that it may reach.
//
// The sandbox has no route out. Its name server gives every name a stand-in
// address and asks nobody. When the command connects to one, the gateway dials
// the real host and joins the command's socket to a relay inside the sandbox.
// The command never holds a socket of the host's network.
package egress
