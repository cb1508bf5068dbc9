module kern/kern-compose

go 1.26.0

require (
	github.com/BurntSushi/toml v1.5.0
	github.com/compose-spec/compose-go/v2 v2.16.2
	github.com/mattn/go-shellwords v1.0.12
	github.com/sirupsen/logrus v1.10.1
	github.com/spf13/pflag v1.1.0
	go.yaml.in/yaml/v4 v4.0.0-rc.4
	golang.org/x/sys v0.51.0
	golang.org/x/term v0.49.0
	kern/lib v0.0.0
)

require (
	github.com/distribution/reference v0.6.0 // indirect
	github.com/docker/go-connections v0.5.0 // indirect
	github.com/docker/go-units v0.5.0 // indirect
	github.com/go-viper/mapstructure/v2 v2.5.0 // indirect
	github.com/google/go-cmp v0.7.0 // indirect
	github.com/opencontainers/go-digest v1.0.0 // indirect
	github.com/santhosh-tekuri/jsonschema/v6 v6.0.2 // indirect
	github.com/xhit/go-str2duration/v2 v2.1.0 // indirect
	go.yaml.in/yaml/v3 v3.0.6 // indirect
	golang.org/x/sync v0.22.0 // indirect
	golang.org/x/text v0.37.0 // indirect
)

replace kern/lib => ../lib
