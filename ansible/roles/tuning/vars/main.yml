tuning_files: "{{ role_path }}/../../../kernel/tuning"
