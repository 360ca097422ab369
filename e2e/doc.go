// Package e2e has tests that drive real agents from npm against a scripted model.
//
// An agent runs only in a network namespace of the test's own, with an empty
// environment and a throw-away home folder. The packages take about 1 GB in
// cordon-ci/agents under the user's cache folder.
package e2e
