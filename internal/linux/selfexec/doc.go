// Package selfexec starts this binary again, as a sandbox's init process. Package initproc does all the rest.
//
// It is apart so that a program can call it before most packages are initialised. Go takes them in the order of
// their names, each once its imports are done. So this one imports only packages that come before os.
package selfexec
