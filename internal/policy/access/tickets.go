package access

import (
	"os"
	"slices"
	"strings"
	"syscall"
)

// ticketPrefixes start the names under which Kerberos, grid proxies and bearer token discovery keep a login in /tmp.
var ticketPrefixes = []string{"krb5cc", "x509up_u", "bt_u"}

// ticketsIn returns the logins in a shared temp directory. It leaves out what the account cannot read
// anyway, as each closed name keeps programs that are built in that directory from running.
func ticketsIn(dir string) (tickets []string) {
	open, err := os.Open(dir)
	if err != nil {
		return nil
	}
	defer open.Close()
	names, _ := open.Readdirnames(0) // after an error it has the names so far
	for _, name := range names {
		isTicket := slices.ContainsFunc(ticketPrefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
		if isTicket && canRead(dir+"/"+name) {
			tickets = append(tickets, dir+"/"+name)
		}
	}
	return tickets
}

func canRead(path string) bool {
	info, err := os.Lstat(path)
	if err != nil || !info.Mode().IsRegular() && !info.IsDir() {
		return false
	}
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return false
	}
	_ = file.Close() // nothing was written
	return true
}
