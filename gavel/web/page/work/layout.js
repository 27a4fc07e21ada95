// Where each task stands in the graph.

/**
 * The tasks in stages, each after all that it needs, and the edges between them. Planning comes
 * first and the goal's checks last. Reviews are left to the task that they judge.
 */
export function layOut(tasks) {
  const withRole = (role) => tasks.filter((task) => task.role === role);
  const [plans, work, checks] = ["plan", "work", "check"].map(withRole);
  const stages = inStages(work);
  const edges = work.flatMap((task) => task.needs.map((need) => [need, task.id]));
  if (plans.length) for (const task of stages[0] ?? []) edges.push([plans[0].id, task.id]);
  for (const check of checks)
    for (const task of work) if (task.final) edges.push([task.id, check.id]);
  return { stages: [plans, ...stages, checks].filter((stage) => stage.length), edges };
}

// A task joins its stage as its last need is passed, which keeps it near that need.
function inStages(tasks) {
  const dependents = new Map(tasks.map((task) => [task.id, []]));
  const unmet = new Map();
  for (const task of tasks) {
    const needs = task.needs.filter((need) => dependents.has(need));
    unmet.set(task, needs.length);
    for (const need of needs) dependents.get(need).push(task);
  }
  const stages = [];
  let stage = tasks.filter((task) => !unmet.get(task));
  while (stage.length) {
    stages.push(stage);
    stage = stage
      .flatMap((task) => dependents.get(task.id))
      .filter((task) => unmet.set(task, unmet.get(task) - 1).get(task) === 0);
  }
  return stages;
}
