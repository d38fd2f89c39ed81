"""Works out the cores, memory and other resources that each job gets. Nothing here does I/O.

From the text that a user wrote to a job's allocation:

    names, quantities, expressions   Read a resource's name, a quantity such as 2Gi, and arithmetic.
    amounts                          One resource with what was written for it.
    options, budget                  A run's options, and the limits that they and the machines set.
    requests                         What each part asks for, from its tags and the defaults.
    groups                           What the steps of one job ask for together.
    allocator                        What the job's process is given.
"""
