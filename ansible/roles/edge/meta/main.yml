dependencies: [atalho]
