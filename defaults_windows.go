package cordon

var systemHidden = []string{
	"~/AppData/Roaming/Microsoft/Credentials", "~/AppData/Local/Microsoft/Credentials",
	"~/AppData/Roaming/Microsoft/Protect", "~/AppData/Roaming/gnupg", "~/AppData/Roaming/gcloud",
	"~/AppData/Roaming/GitHub CLI", "~/_netrc", "~/AppData/Roaming/Mozilla",
	"~/AppData/Local/Google/Chrome/User Data", "~/AppData/Local/Microsoft/Edge/User Data",
}

var systemEnv = []string{
	"SystemRoot", "SystemDrive", "windir", "ComSpec", "PATHEXT", "OS", "NUMBER_OF_PROCESSORS", "PROCESSOR_*",
	"PSModulePath", "USERNAME", "USERPROFILE", "HOMEDRIVE", "HOMEPATH", "APPDATA", "LOCALAPPDATA", "ProgramData",
	"ProgramFiles*", "ProgramW6432", "CommonProgram*", "INCLUDE", "LIB", "LIBPATH",
}
