// Package seatbeltrun runs commands under macOS's sandbox-exec. It is plain unix
// code, so that it is tested on Linux with stand-ins for Apple's two programs.
package seatbeltrun
