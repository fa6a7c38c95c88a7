# A KubeRay RayJob. Its pods are checked against Kubernetes' schema, but it has NOT been run.
# YOUR_IMAGE needs Python 3.14 and `pip install --constraint constraints.txt .`, which brings Ray,
# and wget for KubeRay's probes. YOUR_CLAIM is a ReadWriteMany volume claim.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: nodeq-goal
spec:
  # A retry after preemption finds the run's config, and resumes.
  entrypoint: >-
    sh -c 'nodeq train nodeq/Goal-v0 --steps 150000 --num-env-runners 4 --out /results/goal
    $(test -e /results/goal/config.json && echo --resume)'
  backoffLimit: 3
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: "2.61.0"
    headGroupSpec:
      rayStartParams:
        num-cpus: "0" # The driver trains here; runners go to the workers.
      template:
        spec:
          securityContext: { fsGroup: 1000 } # Lets a user other than root write the results.
          containers:
            - name: head
              image: YOUR_IMAGE
              resources:
                limits: { cpu: "2", memory: 8Gi }
              volumeMounts:
                - { name: results, mountPath: /results }
          volumes:
            - name: results
              persistentVolumeClaim:
                claimName: YOUR_CLAIM
    workerGroupSpecs:
      - groupName: runners
        replicas: 2
        minReplicas: 2
        maxReplicas: 2
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: worker
                image: YOUR_IMAGE
                resources:
                  limits: { cpu: "2", memory: 4Gi }
