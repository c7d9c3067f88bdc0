schema: 1
min_tasks: 10
margins:
  success: 20%
tools:
  tripwires:
    errors/other: off
