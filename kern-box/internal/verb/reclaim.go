package verb

import (
	"kern/lib/boxstore"
	"kern/lib/cli"
	"kern/lib/idmap"
	"kern/lib/userns"
)

// Removal is what a verb has taken out of the store, and whether all went well.
type Removal struct {
	Folders []string
	Code    int
}

// Reclaim calls remove, and then deletes its folders in the caller's mapped
// namespace, where files of subordinate ids can be. The program runs twice for that, and remove only once.
func Reclaim(remove func(failures *Failures) (folders []string)) error {
	prepare := func() (Removal, error) {
		var failures Failures
		folders := remove(&failures)
		removal := Removal{folders, cli.ExitCode(failures.Err)}
		if len(folders) == 0 {
			return removal, &cli.Exit{Code: removal.Code}
		}
		return removal, nil
	}
	return userns.RunPrepared(idmap.Owner{}, prepare, func(_ userns.Space, removal Removal) error {
		var failures Failures
		for _, folder := range removal.Folders {
			failures.Add(boxstore.Reclaim(folder))
		}
		return &cli.Exit{Code: max(removal.Code, cli.ExitCode(failures.Err))}
	})
}
