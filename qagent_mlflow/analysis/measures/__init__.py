"""The measures: a value for each scored episode. Every rate in qagent is a mean of one."""
