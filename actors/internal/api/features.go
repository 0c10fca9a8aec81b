package api

import "github.com/muster/muster/messages"

// The protocol's version stays the same for as long as both sides can work together. Instead, each
// names what it can do beyond the first release. A client refuses what its driver would silently
// ignore, and a job that needs a feature goes only to executors that have it. Names never change.

// DriverFeatures are those of this build's driver.
var DriverFeatures = []string{
	FeatureChange,
	FeaturePipelines,
	FeatureSpec,
	FeatureJobFilter,
	FeatureInspect,
	FeatureUsage,
	FeaturePython,
}

// FeatureChange is the call Change and SubmitRequest.Append, with the members of a JobSpec that came
// with them: OnDone, Work.Grace and Scheduling.Preemptible.
const FeatureChange = "change"

// FeaturePipelines is graphs, the call Values, several jobs to run after, JobSpec.AfterEach,
// Scheduling.Varying, declared files and JobChange.Downstream.
const FeaturePipelines = "pipelines"

// FeatureSpec is the call Spec.
const FeatureSpec = "spec"

// FeatureJobFilter is JobsRequest.User and JobsRequest.Name.
const FeatureJobFilter = "job-filter"

// FeatureInspect is the calls Inspect, Table and Rows.
const FeatureInspect = "inspect"

// FeatureUsage is the call Usage.
const FeatureUsage = "usage"

// FeaturePython is Work.Python with its tasks and outcomes. For a driver it is also the calls Free and
// Cancelled, and ChangeRequest.Unstarted. An executor that has it has FeatureTerms.
const FeaturePython = "support for Python"

// ExecutorFeatures are those of this build's executor. Each is worded to follow "a task wants".
var ExecutorFeatures = []string{FeatureGrace, FeatureTerms, FeaturePython}

// FeatureTerms is TaskLaunch.Terms, declared files and the tasks of graphs. An executor that has it has FeatureGrace.
const FeatureTerms = "support for graphs, --after-each, --input, --output and needs that vary"

// InGraph is the capability of an executor that has FeatureTerms and a function.
func InGraph(f *messages.Function) string { return f.Capability() + " in a graph" }

// FeatureGrace is Work.Grace.
const FeatureGrace = "support for --grace"
