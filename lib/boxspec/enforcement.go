package boxspec

// A Means is what holds a limit.
type Means string

// The means.
const (
	ByCgroup              Means = "cgroup"
	BySupervisor          Means = "supervisor" // which measures, and kills the box
	ByRlimit              Means = "rlimit"
	ByRlimitAndSupervisor Means = "rlimit+supervisor"
	ByAffinity            Means = "affinity"
	ByPriority            Means = "priority" // of each thread
	ByNothing             Means = "none"
)

// Enforcement says what holds each limit of one run. A limit that is not set has no means.
type Enforcement struct {
	Memory   Means `json:"memory,omitempty"`
	Swap     Means `json:"swap,omitempty"`
	CPUs     Means `json:"cpus,omitempty"`
	CPUSet   Means `json:"cpuset,omitempty"`
	Tasks    Means `json:"tasks,omitempty"`
	IOWeight Means `json:"io_weight,omitempty"`
	Nice     Means `json:"nice,omitempty"`

	Cgroup      string `json:"cgroup,omitempty"`       // its folder
	Affinity    string `json:"affinity,omitempty"`     // the CPUs
	TaskCeiling int64  `json:"task_ceiling,omitempty"` // the hard rlimit, which no update can raise
	Lack        string `json:"lack,omitempty"`         // why a cgroup does not hold them all, and the fix
}

// CountsTasks reports whether the supervisor does.
func (e *Enforcement) CountsTasks() bool {
	return e.Tasks == BySupervisor || e.Tasks == ByRlimitAndSupervisor
}
