package winproc

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"unsafe"

	"golang.org/x/sys/windows"
)

var createRestrictedToken = windows.NewLazySystemDLL("advapi32.dll").NewProc("CreateRestrictedToken")

// The flags of CreateRestrictedToken.
const (
	disableMaxPrivilege = 0x1
	luaToken            = 0x4 // an administrator's groups only deny
	writeRestricted     = 0x8
)

// restrictedToken returns this process's token, able to write only where one of the SIDs may.
// The first of them gets the objects that the command makes.
func restrictedToken(sids []string) (token windows.Token, err error) {
	var own windows.Token
	const rights = windows.TOKEN_DUPLICATE | windows.TOKEN_QUERY |
		windows.TOKEN_ASSIGN_PRIMARY | windows.TOKEN_ADJUST_DEFAULT
	if err := windows.OpenProcessToken(windows.CurrentProcess(), rights, &own); err != nil {
		return 0, fmt.Errorf("OpenProcessToken: %w", err)
	}
	defer own.Close()
	logon, err := logonSID(own)
	if err != nil {
		return 0, err
	}
	// Without the logon SID and Everyone, programs cannot reach the desktop or NUL, and do not start.
	var restricting []windows.SIDAndAttributes
	for _, text := range slices.Concat(sids, []string{logon, "S-1-1-0"}) {
		sid, err := windows.StringToSid(text)
		if err != nil {
			return 0, fmt.Errorf("read the SID %s: %w", text, err)
		}
		restricting = append(restricting, windows.SIDAndAttributes{Sid: sid})
	}
	ok, _, err := createRestrictedToken.Call(uintptr(own), disableMaxPrivilege|luaToken|writeRestricted, 0, 0, 0, 0,
		uintptr(len(restricting)), uintptr(unsafe.Pointer(&restricting[0])), uintptr(unsafe.Pointer(&token)))
	if ok == 0 {
		return 0, fmt.Errorf("CreateRestrictedToken: %w", err)
	}
	if err := setDefaultDACL(token, sids[0]); err != nil {
		return 0, errors.Join(fmt.Errorf("set the token's default access list: %w", err), token.Close())
	}
	return token, nil
}

func logonSID(token windows.Token) (string, error) {
	groups, err := token.GetTokenGroups()
	if err != nil {
		return "", fmt.Errorf("read the token's groups: %w", err)
	}
	for _, group := range groups.AllGroups() {
		if group.Attributes&windows.SE_GROUP_LOGON_ID == windows.SE_GROUP_LOGON_ID {
			return group.Sid.String(), nil
		}
	}
	return "", errors.New("this process has no logon SID")
}

// setDefaultDACL lets the command write to the pipes and processes that it
// makes. That takes one of its ordinary SIDs and one of its restricting ones.
func setDefaultDACL(token windows.Token, restricting string) error {
	user, err := token.GetTokenUser()
	if err != nil {
		return err
	}
	sddl := fmt.Sprintf("D:(A;;GA;;;SY)(A;;GA;;;%s)(A;;GA;;;%s)", user.User.Sid, restricting)
	descriptor, err := windows.SecurityDescriptorFromString(sddl)
	if err != nil {
		return err
	}
	defer runtime.KeepAlive(descriptor)
	var info struct{ list *windows.ACL } // TOKEN_DEFAULT_DACL
	info.list, _, err = descriptor.DACL()
	if err != nil {
		return err
	}
	size := uint32(unsafe.Sizeof(info))
	return windows.SetTokenInformation(token, windows.TokenDefaultDacl, (*byte)(unsafe.Pointer(&info)), size)
}
